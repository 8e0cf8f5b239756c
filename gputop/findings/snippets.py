"""The lines of Python that fixes offer. tests/findings/test_snippets.py runs each against its framework."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from gputop.model import Gpu, Process

VOLTA, AMPERE = 7, 8


class Snippet(Struct, frozen=True):
    """Lines to paste, with the first release of the framework and the first generation of card that run them."""

    lines: tuple[str, ...]
    since: tuple[int, ...] = ()
    least_generation: int = 0


Snippets = Mapping[str, Snippet]
"""One snippet for each framework that has one."""

# torch.compile writes its kernels with Triton, which refuses older cards.
FUSE: Snippets = {
    "pytorch": Snippet(("model = torch.compile(model)",), (2, 0), VOLTA),
    "tensorflow": Snippet(("train_step = tf.function(train_step, jit_compile=True)",), (2, 5)),
    "jax": Snippet(("train_step = jax.jit(train_step)",)),
}
FEWER_LAUNCHES: Snippets = {
    **FUSE,
    "pytorch": Snippet(('model = torch.compile(model, mode="reduce-overhead")',), (2, 0), VOLTA),
}
# TensorFlow and JAX use TF32 by default.
TF32: Snippets = {"pytorch": Snippet(('torch.set_float32_matmul_precision("high")',), (1, 12), AMPERE)}
BF16: Snippets = {
    "pytorch": Snippet(
        ('with torch.autocast("cuda", dtype=torch.bfloat16):', "    loss = loss_fn(model(inputs), targets)"),
        (1, 10),
        AMPERE,
    ),
    "tensorflow": Snippet(
        ('tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")  # before the model is built',), (2, 12), AMPERE
    ),
    "jax": Snippet(('jax.config.update("jax_default_matmul_precision", "BF16_BF16_F32")',), (0, 5), AMPERE),
}
PARALLEL_LOADING: Snippets = {
    "tensorflow": Snippet(
        ("dataset = dataset.map(prepare, num_parallel_calls=tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)",), (2, 4)
    ),
}
STOP_GROWTH: Snippets = {
    "pytorch": Snippet(("total_loss += loss.item()  # not += loss",)),
    "tensorflow": Snippet(("tf.keras.backend.clear_session()  # before each new model",)),
}
# The name `local_rank` stands for the rank's number on its machine.
OWN_GPU: Snippets = {
    "pytorch": Snippet(("torch.cuda.set_device(local_rank)",)),
    "tensorflow": Snippet(
        ('tf.config.set_visible_devices(tf.config.list_physical_devices("GPU")[local_rank], "GPU")',), (2, 1)
    ),
    "jax": Snippet(('jax.config.update("jax_cuda_visible_devices", str(local_rank))',), (0, 4)),
}
MOVE_TO_GPU: Snippets = {"pytorch": Snippet(('model.to("cuda")', 'batch = batch.to("cuda")'))}

TF1_GROWTH = (
    "config = tf.ConfigProto()",
    "config.gpu_options.allow_growth = True",
    "session = tf.Session(config=config)",
)
TF2_GROWTH = (
    'for gpu in tf.config.experimental.list_physical_devices("GPU"):',
    "    tf.config.experimental.set_memory_growth(gpu, True)",
)
TF2_NO_GPU = ('tf.config.experimental.set_visible_devices([], "GPU")',)


def lines_for(process: Process, snippets: Snippets, gpus: Iterable[Gpu] = ()) -> tuple[str, ...]:
    """The lines that fit the program, its framework's release and all of these cards, or else none."""
    snippet, release = snippets.get(process.framework or ""), process.framework_release
    if snippet is None or not process.is_python or (release and release < snippet.since):
        return ()
    return snippet.lines if all((gpu.generation or 0) >= snippet.least_generation for gpu in gpus) else ()
