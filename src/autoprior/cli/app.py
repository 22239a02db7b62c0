"""The list of commands."""

from typer import Typer

from . import degrade, demo, denoise, fill, inpaint, inspect, mri, recover, study, train_flow, tune

app = Typer(
    help="Recover a signal from one damaged measurement, with no training data or tuning.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("demo")(demo.run_command)
app.command("inspect")(inspect.run_command)
app.command("fill")(fill.run_command)
app.command("inpaint")(inpaint.run_command)
app.command("denoise")(denoise.run_command)
app.command("mri")(mri.run_command)
app.command("degrade")(degrade.run_command)
app.command("recover")(recover.run_command)
app.command("tune")(tune.run_command)
app.command("train-flow")(train_flow.run_command)
app.add_typer(study.app, name="study")
