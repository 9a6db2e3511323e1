"""The README's chart of speed."""
from html import escape

WIDTH, LEFT, TOP, ROW = 720, 120, 56, 24


def ratio_chart(ratios: dict[str, float]) -> str:
    """An SVG with a bar for each workload, the longest first, and a line where the fastest peer stands."""
    scale = (WIDTH - LEFT - 60) / max(1, *ratios.values())
    bottom = TOP + ROW * len(ratios)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" width="{WIDTH}" font-family="sans-serif" '
        'font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="16" y="24" font-size="15" font-weight="bold">'
        'Speed against the fastest of PyTorch, JAX, ONNX Runtime and OpenVINO</text>',
        f'<rect x="{LEFT}" y="34" width="10" height="10" fill="#26619c"/><text x="{LEFT + 15}" y="44">training</text>',
        f'<rect x="{LEFT + 85}" y="34" width="10" height="10" fill="#8fb8de"/><text x="{LEFT + 100}" y="44">inference</text>',
    ]
    for row, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda item: -item[1])):
        y, colour = TOP + ROW * row, "#8fb8de" if name.endswith("-infer") else "#26619c"
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 14}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{ratio * scale:.0f}" height="{ROW - 6}" fill="{colour}"/>',
            f'<text x="{LEFT + max(ratio, 1) * scale + 6:.0f}" y="{y + 14}">{ratio:.3g}×</text>',
        ]
    level = f"{LEFT + scale:.0f}"
    parts += [
        f'<path d="M{level} {TOP - 4}V{bottom + 2}" stroke="#c44" stroke-dasharray="4 3"/>',
        f'<text x="{level}" y="{bottom + 18}" text-anchor="middle" fill="#c44">the fastest peer</text>',
    ]
    return "\n".join([*parts, "</svg>\n"])
