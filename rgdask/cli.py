"""The commands. Each imports what it needs when it runs, so that help and `init` answer at once."""

import atexit
import gc
import signal
import sys
from argparse import ArgumentParser, Namespace
from importlib.resources import files
from typing import NoReturn

from rgdask import __version__
from rgdask.errors import InputError, RunError, printable


def _init(arguments: Namespace) -> None:
    print((files("rgdask") / "templates" / f"{arguments.kind}.yaml").read_text("utf-8"), end="")


def _run(arguments: Namespace) -> None:
    from rgdask.config import load_config

    config = load_config(arguments.config, arguments.set)

    from rgdask.report.terminal import print_summary, say
    from rgdask.study.plan import with_absolute_paths
    from rgdask.study.run import ingest_only, run
    from rgdask.study.session import console_for

    config, console = with_absolute_paths(config), console_for(quiet=False, stderr=False)
    if arguments.command == "ingest":
        location = ingest_only(config, arguments.overwrite, arguments.dry_run, console)
        say(console, f"{'The corpus would be' if arguments.dry_run else 'Corpus:'} {location}")
    elif (result := run(config, arguments.overwrite, arguments.dry_run, console)) is not None:
        print_summary(result, config.output, console)


def _apply(arguments: Namespace) -> None:
    from rgdask.config.load import values_set_by
    from rgdask.settings import imported
    from rgdask.study.apply import apply_model

    for module in arguments.using:
        try:
            imported(module)
        except ImportError as error:
            raise InputError(f"--using {module}: {error}") from None
    names = ("method", "size", "lag", "band", "item", "group", "stride", "source", "overwrite")
    options = {name: getattr(arguments, name) for name in names}
    point = values_set_by(arguments.point) or None
    written = apply_model(arguments.result, arguments.out, point=point, overrides=arguments.set, **options)
    words = "{:,} samples in {} channel(s)" if "samples" in written else "{:,} vectors of {} components"
    print(
        f"{words.format(*written['samples' if 'samples' in written else 'vectors'].shape)}: {printable(arguments.out)}"
    )


def _report(arguments: Namespace) -> None:
    from rgdask.report.page import write_report
    from rgdask.report.terminal import print_summary
    from rgdask.report.written import check_report_is_its_own
    from rgdask.results.opening import open_result
    from rgdask.storage.locations import absolute
    from rgdask.study.session import console_for

    result, url = open_result(arguments.result), absolute(arguments.result)
    check_report_is_its_own(url)
    write_report(result, url)
    print_summary(result, url, console_for(quiet=False, stderr=False))


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


def _parser() -> ArgumentParser:
    parser = _Parser(prog="rgdask", description="Measure and remove statistical dependence in large corpora.")
    parser.add_argument("--version", action="version", version=f"rgdask {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, action: object, purpose: str, writes: bool = False) -> ArgumentParser:
        own = commands.add_parser(name, help=purpose, description=purpose)
        own.set_defaults(action=action)
        if writes:
            own.add_argument(
                "--set",
                action="append",
                default=[],
                metavar="KEY.PATH=VALUE",
                help="change one key of the config; repeatable",
            )
            own.add_argument("--overwrite", action="store_true", help="replace a finished output of rgdask's")
        return own

    command("init", _init, "print a commented config that runs as it is").add_argument(
        "kind", choices=["images", "sounds", "vectors"]
    )
    for name, purpose in (("run", "run or resume a study"), ("ingest", "only build the Zarr corpus")):
        own = command(name, _run, purpose, writes=True)
        own.add_argument("config", help="a YAML file, as `rgdask init` prints")
        own.add_argument("--dry-run", action="store_true", help="only print the size and the projected cost")
    own = command("apply", _apply, "write transformed vectors as a chunked dataset", writes=True)
    own.add_argument("result", help="a finished study's store")
    own.add_argument("out", help="the store to write; or a file that ends in .csv or .wav")
    own.add_argument("--method", default="rg", help="one of the study's methods (default: rg)")
    cut = own.add_mutually_exclusive_group()
    cut.add_argument("--size", type=int, help="the patch size, if the result has several")
    cut.add_argument("--lag", type=int, help="transform pairs at this lag instead of patches")
    own.add_argument("--band", action="append", help="the band, if the result has several; twice for a pair across two")
    own.add_argument("--item", help="transform only this item or file")
    own.add_argument("--group", help="under `fit: group`, use this group's fit")
    own.add_argument("--point", action="append", default=[], metavar="KEY=VALUE", help="of a sweep; repeatable")
    own.add_argument("--stride", type=int, help="the step between vectors (default: the patch size)")
    own.add_argument("--source", nargs="+", metavar="FILES", help="other data than the study's corpus")
    own.add_argument(
        "--using", action="append", default=[], metavar="MODULE", help="import the module of your own method or filter"
    )
    command("report", _report, "print the summary and redraw the report").add_argument(
        "result", help="a finished study's store"
    )
    return parser


def main(argv: list[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    # Searching the libraries' many objects for garbage would take a quarter of a small run, and more at its exit.
    gc.set_threshold(30_000)
    atexit.register(gc.freeze)
    for stop in (signal.SIGINT, signal.SIGTERM):  # a shell starts background jobs deaf to the first
        signal.signal(stop, signal.default_int_handler)
    try:
        arguments.action(arguments)
    except (InputError, RunError, OSError) as error:
        print(printable(f"rgdask: {error}", keep="\n"), file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("rgdask: stopped. Finished work is kept: run the same command to go on", file=sys.stderr)
        return 130
    return 0
