"""How often a note that answers a question is among the first that are retrieved."""

from pathlib import Path

from scalejudge.analyzer.knowledge.embedding import Embedder
from scalejudge.analyzer.knowledge.index import Index
from scalejudge.analyzer.knowledge.passages import built_in


def main() -> None:
    lines = Path(__file__).with_name("questions.tsv").read_text().splitlines()
    questions = [(line.split("\t")[0], set(line.split("\t")[1].split())) for line in lines if line[0] != "#"]
    notes = built_in()
    assert all(wanted <= {note.id for note in notes} for _, wanted in questions)
    by_words, both = Index([notes], None), Index([notes], Embedder())
    searches = {
        "words alone": lambda question: by_words.search(question, 5),
        "meaning alone": lambda question: both.search(question, 5, word_weight=0),
        "both": lambda question: both.search(question, 5),
    }
    print(f"{len(questions)} questions, {len(notes)} notes")
    print("| search | first | first 3 | first 5 |\n|---|---|---|---|")
    for name, search in searches.items():
        found = [([note.id for note in search(question)], wanted) for question, wanted in questions]
        recalls = (sum(bool(wanted & set(ids[:k])) for ids, wanted in found) / len(found) for k in (1, 3, 5))
        print(f"| {name} | {' | '.join(f'{recall:.0%}' for recall in recalls)} |")


if __name__ == "__main__":
    main()
