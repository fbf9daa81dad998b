"""The list of commands."""

import click

import gradgram
from gradgram.cli import compile, count, filter, lesson, mix, models, prune, report, score, status, table, train


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrder,
    commands=[
        lesson.lesson,
        train.train,
        count.count,
        table.table,
        score.score,
        filter.filter_documents,
        models.predict,
        models.sample,
        mix.mix,
        prune.prune,
        models.convert,
        report.report,
        models.info,
        compile.compile_all,
    ],
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
)
@click.version_option(gradgram.__version__, message="%(prog)s %(version)s")
def app() -> None:
    """N-gram language models, learned by gradient descent or counted. Start with `gradgram lesson`.

    FILES are text, JSON, CSV or Parquet files, compressed or not, or folders or globs; - is standard input.
    A MODEL is a .gg or ARPA file.
    """
    status.watch()


for command in app.commands.values():
    status.flags |= {str(part.name): part.opts[0] for part in command.params if isinstance(part, click.Option)}
