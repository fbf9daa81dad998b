"""Draw the README's picture from the lesson's run: python examples/picture.py docs/learning.png"""

import sys

import altair as alt

import gradgram as gg
from gradgram.lesson import toy

corpus = gg.Corpus.from_texts(toy.sentences(), tokens="space", unit="stream", closed_vocab=True)
charts = gg.charts(gg.train(corpus, optimizer="gd", lr=10, steps=3000, init_scale=0.1))
picture = alt.hconcat(
    charts["loss"].properties(title=alt.Title("Gradient descent lowers the loss,", offset=50), width=480, height=460),
    charts["learned"].properties(title="and the table that it learns"),
    charts["counted"].properties(title="is the table that counting gives."),
    spacing=30,
).resolve_scale(color="independent", fill="independent", strokeDash="independent")
picture = picture.configure_title(anchor="start", fontSize=20).configure_legend(labelFontSize=13)
picture.configure_axis(labelFontSize=13, titleFontSize=14).save(sys.argv[1], scale_factor=1.2)
