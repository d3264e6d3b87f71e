"""A bar chart of medians, as SVG."""
COLOURS = {"agentbox": "#1a7f5a", "crun": "#7d8794", "runc": "#c3c9d1"}
LEFT, WIDTH, BAR, GAP = 260, 400, 15, 14


def draw(groups: dict[str, dict[str, float]]) -> str:
    scale = WIDTH / max(value for medians in groups.values() for value in medians.values())
    parts, top = [], GAP
    for title, medians in groups.items():
        parts.append(f'<text x="{LEFT - 10}" y="{top + BAR * 2 - 3}" text-anchor="end">{title}</text>')
        for name, value in medians.items():
            parts.append(f'<rect x="{LEFT}" y="{top}" width="{value * scale:.1f}" height="{BAR - 2}" '
                         f'fill="{COLOURS[name]}"/>')
            parts.append(f'<text x="{LEFT + value * scale + 6:.1f}" y="{top + BAR - 4}">'
                         f'{name} {value:.1f} ms</text>')
            top += BAR
        top += GAP
    return (f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 110}" height="{top}" '
            'font-family="sans-serif" font-size="12" fill="#222">\n'
            '<rect width="100%" height="100%" fill="#fff"/>\n'
            + "\n".join(parts) + "\n</svg>\n")
