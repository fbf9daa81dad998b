"""A vocabulary that is given, and what a corpus can say about its own tokens."""

import pytest

import gradgram as gg
from judges import prose, spelled

TEXT = "read a book\nread a café\nnew words\n"
WORDS = ["</s>", "<unk>", "a", "book", "café", "read", "unseen"]
FORMS = {
    "a word a line": "read\nbook\na\ncafé\nunseen\n",
    "from Windows": "\ufeffread \r\n\r\n book\r\na\r\ncafe\u0301\r\nunseen\r\nread",
    "pasted from the web": "read\xa0r\nbook\xa0b\na\ncafé\xa0\nunseen",
    "with counts": "read\t9\nbook\t7\na\t5\ncafé\t1\nunseen\t1\n",
    "CMUdict": ";;; note\nA  AH0\nA(1)  EY1\nBOOK  B UH1 K\nCAFÉ  K\nREAD  R EH1 D\nREAD(2)  R IY1 D\nUNSEEN  N\n",
    "Kaldi's lexicon": "<UNK> SPN\na ah\na ey\nbook b uh k\ncafé k ae f ey\nread r iy d\nunseen ah n\n",
    "Kaldi's words": "<eps> 0\n<unk> 1\na 2\nbook 3\ncafé 4\nread 5\nunseen 6\n#0 7\n<s> 8\n</s> 9\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_the_model_lists_every_word_of_the_file_and_no_other(form, write, cli, tmp_path):
    arguments = write(TEXT), "--vocab", write(FORMS[form], "words.txt"), *["--lowercase"] * (form == "CMUdict")
    assert cli("count", *arguments, "-o", tmp_path / "m.arpa").code == 0
    model = gg.load(tmp_path / "m.arpa")
    assert model.vocabulary == WORDS
    assert [token.unknown for token in model.explain("unseen new")] == [False, True, False]


def test_a_file_of_characters_stands_for_the_space_too(write):
    corpus = gg.Corpus.from_texts(["a b c"], tokens="char", vocab=write("a\nb\n"))
    assert corpus.vocabulary == [" ", "</s>", "<unk>", "a", "b"]


def test_other_words_are_counted_as_unknown():
    corpus = gg.Corpus.from_texts([TEXT], vocab={"read", "a", "unseen"})
    assert spelled(corpus)[-4:] == ["<s>", "<unk>", "<unk>", "</s>"]
    model = gg.count(corpus, 1, smoothing="add-k", k=1)
    assert model.distribution() * (11 + 5) == pytest.approx([3 + 1, 4 + 1, 2 + 1, 2 + 1, 0 + 1])  # 11 tokens, V = 5


def test_the_vocabulary_outlasts_pruning_and_a_held_out_split(write):
    path = write(TEXT * 10 + "book\n")
    assert gg.count(path, vocab=WORDS, prune="20").vocabulary == WORDS
    assert gg.train(path, vocab=WORDS, steps=2).model.vocabulary == WORDS


def test_models_that_share_a_vocabulary_can_be_compared():
    english, german = "the cat is here\nthe cat is not\nyou see\n", "die katze ist hier\n" * 2 + "ist die katze hier\n"
    words = {*english.split(), *german.split()}
    one, other = (gg.count(gg.Corpus.from_texts([text], vocab=words)) for text in (english, german))
    assert one.vocabulary == other.vocabulary
    assert one.score("die katze").loss > other.score("die katze").loss
    assert one.score("the cat").loss < other.score("the cat").loss


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.txt", b"\n", "no words"),
        ("latin.txt", "café\n".encode("cp1252"), "not utf-8"),
        ("vocab.json", b'{"a": 0}', "not a list of words"),
    ],
)
def test_a_file_that_is_no_list_of_words_is_refused(name, content, cause, write, cli):
    error = cli("count", write(TEXT), "--vocab", write(content, name)).error
    assert name in error and cause in error


@pytest.mark.parametrize("options", [{"min_count": 2}, {"closed_vocab": True}, {"vocab": ["a", 7]}])
def test_options_that_contradict_it_are_refused(options):
    with pytest.raises(gg.GradgramError, match="`vocab`"):
        gg.Corpus.from_texts([TEXT], **{"vocab": WORDS} | options)


def test_a_vocabulary_in_another_case_is_pointed_out(write, cli):
    assert "--lowercase" in cli("count", write(TEXT), "--vocab", write(FORMS["CMUdict"], "words.txt")).err


@pytest.mark.parametrize("limit", [{"min_count": 3}, {"max_vocab": 5}, {"vocab": ["a", "b"]}])
def test_a_corpus_with_its_own_unknown_token_is_not_scored_as_if_whole(limit, write):
    train, valid = write(prose(0, 300, 40)), write(prose(1, 20, 40), "valid.txt")
    limited, model = gg.read(valid, **limit), gg.count(train)
    for use in (model.score, lambda text: gg.count(train, valid=text), lambda text: gg.train(train, valid=text)):
        with pytest.raises(gg.GradgramError, match="<unk> in place of words"):
            use(limited)
    own = gg.count(limited)  # it knows no word that the corpus has lost
    assert own.score(limited) == pytest.approx(own.score(valid))


def test_a_corpus_counts_runs_of_tokens():
    corpus = gg.Corpus.from_texts(["My lord, my lord!\nno no no my\nlord"], lowercase=True)
    expected = {"My lord": 2, "lord": 3, "no no": 2, "lord,": 1, "my lady": 0, "<s> my": 1, "lord </s>": 1, "</s>": 3}
    assert {text: corpus.count(text) for text in expected} == expected
    assert corpus.count(["<s>", "no"]) == 1 and corpus.count([corpus.vocabulary.index("no")]) == 3
    assert gg.Corpus.from_texts(["anna", "ava", "eva"], tokens="char").count("<s>a") == 2
    with pytest.raises(gg.GradgramError, match="no token"):
        corpus.count(" ")
    with pytest.raises(gg.GradgramError, match="only be counted as <unk>"):
        gg.Corpus.from_texts(["a a b"], min_count=2).count("b")


def test_a_corpus_gives_its_ids():
    corpus = gg.Corpus.from_texts(["b a\nb"])
    assert [corpus.vocabulary[index] for index in corpus.ids] == ["b", "a", "</s>", "b", "</s>"]
    corpus.ids[:] = 0
    assert corpus.count("b") == 2
