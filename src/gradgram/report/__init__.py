"""Look inside a run or a model: one offline page, and its charts as objects."""

from gradgram.report.page import charts as charts
from gradgram.report.page import require as require
from gradgram.report.page import write_page as write_page
