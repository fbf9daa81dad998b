"""`gradgram compile`, and the help that a command gets when it has to compile."""

import atexit

import click

from gradgram.errors import GradgramError

_MOST_PROCESSES = 4  # each takes about 200 MB
_OWN_SHARE = 0.9  # of an even share; the command also has its work to do


def _processes() -> int:
    from gradgram.runtime.machine import cores

    return min(cores(), _MOST_PROCESSES)


def help_out(arguments: list[str]) -> None:
    """While a command compiles its first kernels, let other cores compile the later ones, and then work backwards."""
    from gradgram.runtime import ahead

    if not any(argument.startswith(("--threads", "--memory")) for argument in arguments):  # these cap the whole job
        calls = ahead.calls(arguments[0])
        own = max(int(_OWN_SHARE * len(calls) / _processes()), 1)
        wanted = calls[own:] + calls[own - 1 : 0 : -1]
        for process in ahead.start(wanted, min(_processes() - 1, len(wanted)), quiet=True):
            atexit.register(process.kill)


@click.command(name="compile")
def compile_all() -> None:
    """Compile all that the commands need now, so that no first run has to."""
    from gradgram.runtime import ahead

    wanted = ahead.calls()
    codes = [process.wait() for process in ahead.start(wanted, _processes(), quiet=False)]
    if any(codes):
        raise GradgramError("A kernel did not compile. Install gradgram again.")
    print(f"{len(wanted)} kernels are compiled.")
