from gputop.model.partial import partial_gpu
from tests.support.models import gpu, process, snapshot
from tests.view.screen import Screen


def host(number):
    busy = gpu(process(number + 1, command=f"python job{number}.py"))
    return snapshot(busy, *(gpu(index=n + 1) for n in range(number % 3)), host=f"node{number}")


def test_with_room_all_hosts_show_together():
    screen = Screen(snapshot(), size=(160, 50))
    screen.show(host(0), host(1))
    assert screen.jobs == ["job0", "job1"]
    assert "1 free on 2 hosts" in screen.text


def test_a_host_is_found_opened_and_left():
    screen = Screen(*map(host, range(200)))
    assert (screen.jobs, screen.press("end").selected.split()[:4]) == ([], ["node199", "1", "of", "2"])
    assert screen.press(*"/DE17", "enter", "enter").jobs == ["job17"]
    assert "node17" in screen.press("escape").selected
    assert "200 hosts" in screen.press("escape", ">", "home").text
    assert screen.selected.split()[1] == "2"


def test_a_source_without_processes_still_tells_empty_gpus():
    cards = (partial_gpu(index=n, memory_used_bytes=used, memory_free_bytes=2**34) for n, used in enumerate((0, 2**29)))
    assert Screen(snapshot(*cards), host(0)).selected.split()[1:4] == ["1", "of", "2"]


def test_with_less_room_it_shows_who_is_on_each_gpu_of_the_selected_host_and_its_neighbours():
    screen = Screen(*map(host, range(12)))
    assert ("vision:0" in screen.selected, "vision(job0.py" in screen.text, "job11" in screen.text) == (
        True,
        True,
        False,
    )
    assert "vision(job11.py" in screen.press("end").text
    assert all(line.strip() for line in screen.text.splitlines()[-9:])
