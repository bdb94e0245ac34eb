"""Writes the small, untidy corpus that examples/recipe.toml cleans: python examples/make_recipe_corpus.py FOLDER

It has a Common Voice folder and some telephone calls. The clips are tones, since no rule here listens to them.
"""

import csv
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import soundfile

RATE = 8000
SENTENCES = [
    "Сьогодні надворі тепло й сонячно.",
    "Потяг прибуває на другу колію.",
    "Будь ласка, зачиніть вікно.",
    "Ми їдемо до моря влітку.",
    "Ця книжка лежить на полиці.",
    "Де тут найближча аптека?",
    "У саду достигли яблука та груші.",
    "Фарба ще не висохла, тож є час на ґанок.",
]
# Each of these is mended by a cleaning step.
UNTIDY = {
    "<i>Добрий</i> вечір, [шум] друзі.": "Добрий вечір, друзі.",
    "Вiн живе у мiстi.": "Він живе у місті.",  # with the Latin i
    "Зимо\u00adвий\u200b ранок.": "Зимовий ранок.",
    "Украі\u0308на велика.": "Україна велика.",
}
# And each of these is outside the alphabet.
FOREIGN = ["Это русский текст.", "Квиток коштує 120 гривень.", "Надішли це на email."]


def write_clip(path: Path, seconds: float) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    pitch = 200 + sum(path.name.encode()) % 400
    soundfile.write(path, 0.3 * np.sin(2 * np.pi * pitch * np.arange(round(seconds * RATE)) / RATE), RATE)


def write_table(path: Path, rows: list[dict[str, object]], separator: str) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=separator, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def common_voice_rows(folder: Path, split: str, sentences: Iterable[str]) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []
    for number, sentence in enumerate(sentences):
        clip = f"{split}_{number:02d}.mp3"
        write_clip(folder / "clips" / clip, 3)
        rows.append(
            {
                "client_id": f"{split}-volunteer-{'abcdef'[number % 6]}",
                "path": clip,
                "sentence": sentence,
                "up_votes": 2,
                "down_votes": 3 if split == "train" and number in (4, 9) else 0,
                "gender": ("female", "male", "")[number % 3],
            }
        )
    write_table(folder / f"{split}.tsv", rows, "\t")
    return rows


def write_common_voice(folder: Path) -> None:
    rows = common_voice_rows(folder, "train", [*SENTENCES * 3, *UNTIDY, *FOREIGN])
    rows += common_voice_rows(folder, "dev", SENTENCES[:6])
    write_table(folder / "validated.tsv", rows, "\t")
    write_table(folder / "clip_durations.tsv", [{"clip": row["path"], "duration[ms]": 3000} for row in rows], "\t")


def write_calls(folder: Path) -> None:
    for month in ("may", "june"):
        rows: list[dict[str, object]] = []
        for number, sentence in enumerate(SENTENCES):
            seconds = 20 if number == 7 else 4
            write_clip(folder / month / f"{number}.wav", seconds)
            values = {"id": f"{month}-{number}", "speaker": number % 4 + 1, "path": f"{month}/{number}.wav"}
            rows.append({**values, "duration": seconds, "wrd": sentence})
        write_table(folder / f"{month}.csv", rows, ",")


def main(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        sys.exit(f"{folder} is not empty; give a new folder")
    write_common_voice(folder / "cv/uk")
    write_calls(folder / "calls")
    shutil.copy(Path(__file__).with_name("recipe.toml"), folder)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
