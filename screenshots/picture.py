"""Draws a terminal's screen, given as text with colour escapes, into a picture."""

from PIL import Image, ImageDraw, ImageFont
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

CELL_WIDTH, CELL_HEIGHT, MARGIN, FONT_SIZE = 9, 18, 10, 15
DARK, LIGHT = ((216, 218, 224), (22, 24, 30)), ((30, 30, 30), (253, 253, 250))
EIGHTHS = "▁▂▃▄▅▆▇█"


def picture(screen, columns, *, light=False):
    regular, bold = (ImageFont.truetype(f"DejaVuSansMono{face}.ttf", FONT_SIZE) for face in ("", "-Bold"))
    theme, lines = LIGHT if light else DARK, Text.from_ansi(screen).split(allow_blank=True)
    image = Image.new("RGB", (columns * CELL_WIDTH + 2 * MARGIN, len(lines) * CELL_HEIGHT + 2 * MARGIN), theme[1])
    pen, console = ImageDraw.Draw(image), Console()
    for row, line in enumerate(lines):
        x, y = MARGIN, MARGIN + row * CELL_HEIGHT
        for offset, letter in enumerate(line.plain):
            style = line.get_style_at_offset(console, offset)
            ink, paper = colours(style, *theme)
            right, bottom = x + CELL_WIDTH * cell_len(letter), y + CELL_HEIGHT
            if paper != theme[1] and right > x:
                pen.rectangle((x, y, right - 1, bottom - 1), paper)
            if letter in EIGHTHS:
                pen.rectangle((x, bottom - CELL_HEIGHT * (EIGHTHS.index(letter) + 1) // 8, right - 1, bottom - 1), ink)
            else:
                pen.text((x, y), letter, ink, bold if style.bold else regular)
            x = right
    return image.quantize(128, dither=Image.Dither.NONE, method=Image.Quantize.FASTOCTREE)


def colours(style, ink, paper):
    if style.color and not style.color.is_default:
        ink = tuple(style.color.get_truecolor())
    if style.dim:
        ink = tuple((3 * a + 2 * b) // 5 for a, b in zip(ink, paper, strict=True))
    return (paper, ink) if style.reverse else (ink, paper)
