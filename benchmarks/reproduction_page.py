"""Writes `docs/reproduction.md` from the cells that `reproduce.py` has measured."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from common import DOCS_DIRECTORY, format_table_row
from matplotlib.figure import Figure

PAPER = json.loads(Path(__file__).with_name("paper_tables.json").read_text())
"""The figures of Sun, Zhao and Scarlett (CC BY 4.0), keyed by our dataset and task names."""
COLUMNS = ["Tuned decoder", "Untuned decoder", "DIP", "TV", "Lasso", "Default"]
TITLES = {
    "rough": "Table 5: rough signals",
    "smooth": "Table 6: smooth signals",
    "NO2": "Table 7: NO2",
    "O3": "Table 8: O3",
    "photos": "Table 9: photos, which are not the paper's faces",
}
SYNTHETIC_DATASETS = ("rough", "smooth")
SETTINGS = ["channels", "layers", "input_size", "filter_size", "step_size"]
TIE_MARGIN_DB = 0.2


def format_table(header, rows):
    """Return a Markdown table."""
    return "\n".join(map(format_table_row, [header, ["---"] * len(header), *rows]))


def format_psnr(row):
    """Return the mean PSNR, with its standard error if there are several test signals."""
    if row["count"] > 1:
        return f"{row['psnr']:.2f} ± {row['standard_error']:.2f}"
    return f"{row['psnr']:.2f}"


def get_results(cells, dataset, task):
    """Return the result of each measured column, for one row of a comparison table."""
    keys = {column: f"{dataset} {task} {column}" for column in COLUMNS}
    return {column: cells[key]["rows"][0] for column, key in keys.items() if key in cells}


def format_comparison(cells, dataset):
    """Return one of Tables 5 to 9, with the paper's figures in parentheses."""
    rows = []
    for task, paper_psnrs in PAPER["compare"][dataset].items():
        results = get_results(cells, dataset, task)
        suffixes = [f" ({psnr:.2f})" for psnr in paper_psnrs]
        suffixes.append("")  # The paper has no "Default" column.
        row = [f"`{task}`"]
        for column, suffix in zip(COLUMNS, suffixes, strict=True):
            row.append((format_psnr(results[column]) if column in results else "not run") + suffix)
        rows.append(row)
    return f"### {TITLES[dataset]}\n\n{format_table(['Task', *COLUMNS], rows)}"


def iterate_default_margins(cells):
    """Yield (dataset, task, best other column, the default's margin on that column's signals)."""
    for dataset, tasks in PAPER["compare"].items():
        for task in tasks:
            results = get_results(cells, dataset, task)
            default = results.pop("Default", None)
            if default and results:
                margins = {
                    column: np.mean(default["each"][: result["count"]]) - result["psnr"]
                    for column, result in results.items()
                }
                column = min(margins, key=margins.get)
                yield dataset, task, column, margins[column]


def format_summary(cells, total_count):
    """Return the list of headline results."""
    hours = sum(cell["seconds"] for cell in cells.values()) / 3600 / 2  # CPU time, on two cores.
    lines = [
        f"- {len(cells)} of {total_count} cells have been run, in {hours:.1f} hours on two cores."
    ]
    gains = []
    significant_loss_count = 0
    for dataset in SYNTHETIC_DATASETS:
        for task, paper_psnrs in PAPER["compare"][dataset].items():
            if result := get_results(cells, dataset, task).get("Tuned decoder"):
                gains.append(result["psnr"] - paper_psnrs[0])
                if gains[-1] < -2 * result["standard_error"]:
                    significant_loss_count += 1
    if gains:
        lines.append(
            f"- On the {len(gains)} rows of Tables 5 and 6 that it has, the tuned decoder is"
            f" {np.mean(gains):+.2f} dB from the paper's on average, and over two standard errors"
            f" below it on {significant_loss_count}."
        )
    if margins := list(iterate_default_margins(cells)):
        losses = [
            f"{dataset} `{task}` ({margin:+.2f} dB beside {column})"
            for dataset, task, column, margin in margins
            if margin < -TIE_MARGIN_DB
        ]
        line = (
            "- The default is the best of the columns that were run, or within"
            f" {TIE_MARGIN_DB} dB of it, on {len(margins) - len(losses)} of the {len(margins)} rows"
            " that have a second column."
        )
        if losses:
            line += f" It is not on {'; '.join(losses)}."
        lines.append(line)
    return "\n".join(lines)


def format_settings_table(cell, dataset):
    """Return the table of tuned settings, with the paper's in parentheses."""
    rows = []
    for task, paper_values in PAPER["recipes"][dataset].items():
        (member,) = json.loads(cell["recipes"][task])["members"]
        row = [f"`{task}`"]
        for name, paper_value in zip(SETTINGS, paper_values, strict=True):
            row.append(f"{member['settings'][name]:g} ({paper_value:g})")
        rows.append(row)
    return format_table(["Task", *SETTINGS], rows)


def compute_transfer_losses(psnrs):
    """Return the mean and maximum dB lost by tuning for another task, given [tested][tuned]."""
    losses = np.diag(psnrs)[:, None] - np.array(psnrs)
    off_diagonal_count = losses.size - len(losses)
    return losses.sum() / off_diagonal_count, losses.max()


def format_transfer(cells, dataset, table_number):
    """Return the tables of tuned settings and of transfer between tasks."""
    cell = cells.get(f"{dataset} transfer")
    if not cell:
        return f"### Tables {table_number} and {table_number + 2}: {dataset} signals\n\nNot run."
    paper_psnrs = PAPER["transfer"][dataset]
    tasks = list(paper_psnrs)
    results = {(row["task"], row["tuned_for"]): row for row in cell["rows"]}
    rows = []
    for task in tasks:
        row = [f"`{task}`"]
        for tuning_task, paper_psnr in zip(tasks, paper_psnrs[task], strict=True):
            result = results[task, tuning_task]
            row.append(f"{result['psnr']:.1f} ± {result['standard_error']:.1f} ({paper_psnr:.1f})")
        rows.append(row)
    psnrs = [[results[task, tuning_task]["psnr"] for tuning_task in tasks] for task in tasks]
    mean_loss, max_loss = compute_transfer_losses(psnrs)
    paper_mean_loss, paper_max_loss = compute_transfer_losses(list(paper_psnrs.values()))
    paragraphs = [
        f"### Table {table_number}: settings for {dataset} signals",
        format_settings_table(cell, dataset),
        f"### Table {table_number + 2}: transfer between tasks, {dataset} signals",
        "A column is the task that was tuned for. Another task's recipe costs"
        f" {mean_loss:.1f} dB ({paper_mean_loss:.1f}) on average, and {max_loss:.1f}"
        f" ({paper_max_loss:.1f}) at worst.",
        format_table(["Tested on", *(f"`{task}`" for task in tasks)], rows),
    ]
    return "\n\n".join(paragraphs)


def plot_sweeps(sweeps):
    """Save PSNR against each setting, given a data frame for each "dataset task"."""
    figure = Figure((11, 4.6), layout="constrained")
    panel_rows = figure.subplots(len(SYNTHETIC_DATASETS), len(SETTINGS), sharey="row")
    for dataset, panels in zip(SYNTHETIC_DATASETS, panel_rows, strict=True):
        for setting, axes in zip(SETTINGS, panels, strict=True):
            for title, frame in sweeps.items():
                if title.startswith(dataset):
                    curve = frame[frame.hyperparameter == setting]
                    relative_psnr = curve.psnr - curve.psnr.max()
                    axes.plot(curve.value, relative_psnr, ".-", label=title.split()[1])
            ends = np.unique([line.get_xdata()[[0, -1]] for line in axes.lines]).astype(float)
            ticks = [ends[0], ends[-1]]
            axes.set_xscale("log", base=2)
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            axes.spines[["top", "right"]].set_visible(False)
            axes.set_xlabel(setting)
        panels[0].set_ylabel(f"{dataset}: dB from the best")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(DOCS_DIRECTORY / "sweeps.png", dpi=85)


def format_sweeps(sweeps):
    """Return the section of Figure 3."""
    if not sweeps:
        return "### Figure 3\n\nNot run."
    rows = []
    for title, frame in sweeps.items():
        effects = frame.groupby("hyperparameter").effect.first()
        rows.append([title, *(f"{effects[name]:.1f}" for name in SETTINGS)])
    return (
        "### Figure 3: one hyperparameter at a time\n\n![PSNR against each one](sweeps.png)\n\n"
        "The range of PSNR, in dB, from a quarter of the tuned value to four times it. The paper"
        f" gives no numbers.\n\n{format_table(['Signals and task', *SETTINGS], rows)}"
    )


def write_page(cells, total_count):
    """Replace the page from its "Results" heading on, and write its figure and its JSON data."""
    sweeps = {
        name.removesuffix(" sweep"): pd.DataFrame(cell["rows"])
        for name, cell in cells.items()
        if "sweep" in name
    }
    if sweeps:
        plot_sweeps(sweeps)
    page_path = DOCS_DIRECTORY / "reproduction.md"
    sections = [
        page_path.read_text("utf-8").partition("## Results")[0] + "## Results",
        format_summary(cells, total_count),
        format_transfer(cells, "rough", table_number=1),
        format_transfer(cells, "smooth", table_number=2),
        format_sweeps(sweeps),
        *(format_comparison(cells, dataset) for dataset in TITLES),
    ]
    page_path.write_text("\n\n".join(sections) + "\n", "utf-8")
    lines = (f"{json.dumps(name)}: {json.dumps(cell)}" for name, cell in cells.items())
    (DOCS_DIRECTORY / "reproduction.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
