"""Results as Markdown, for the manual."""


def print_table(header, rows):
    for cells in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(cells)} |")
    print()


def shown(result):
    if result is None:
        return ""
    return f"{result[0]:.2f}" + (f" ± {result[1]:.2f}" if result[1] else "")
