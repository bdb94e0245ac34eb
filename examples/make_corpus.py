"""Writes examples/corpus: short sentences spoken by espeak-ng's voices. Needs espeak-ng and soundfile."""

import io
import subprocess
from pathlib import Path

import soundfile

CORPUS = Path(__file__).parent / "corpus"
VOICES = ["m1", "m2", "m3", "m4", "m5", "m6", "m7", "f1", "f2", "f3", "f4", "f5"]
SENTENCES = """\
The ferry leaves at seven.
Please  close the window , it is cold.
Isn’t the garden lovely today?
She counted forty two steps.
Bring a map and a flask of tea.
He said «good morning» and left.
Rain is expected after lunch.
The library opens on Monday.
Turn left at the old mill.
Who has seen my blue umbrella?
A small boat crossed the lake.
We planted beans along the fence.
The kettle is about to boil!
My train was ten minutes late.
Snow covered the quiet village.
Could you spell your name, please?
The baker starts work before dawn.
Two owls live in that oak.
Keep the receipt in a safe place.
This road leads to the harbour.
They painted the door bright red.
The concert ended just before midnight.
I'd like a ticket to the coast.
Fresh bread smells wonderful.""".splitlines()


def speak(text: str, voice: str, path: Path) -> float:
    spoken = subprocess.run(["espeak-ng", "-v", f"en+{voice}", "--stdout", text], capture_output=True, check=True)
    samples, rate = soundfile.read(io.BytesIO(spoken.stdout))
    soundfile.write(path, samples, rate)
    return len(samples) / rate


def main() -> None:
    (CORPUS / "clips").mkdir(parents=True, exist_ok=True)
    rows = []
    for number, sentence in enumerate(SENTENCES):
        voice = VOICES[number % len(VOICES)]
        clip = f"clips/{number:02d}.ogg"
        rows.append([f"voice-{voice}", clip, sentence, f"{speak(sentence, voice, CORPUS / clip):.3f}"])
    # One row for each of four filters to drop.
    speaker, clip, sentence, seconds = rows[0]
    rows.insert(3, [speaker, clip, "", seconds])
    rows.insert(9, [speaker, clip, "?! ...", seconds])
    rows.insert(15, [speaker, clip, sentence, "45.0"])
    rows.insert(21, [speaker, "", sentence, seconds])
    lines = ["\t".join(row) + "\n" for row in [["client_id", "path", "sentence", "duration"], *rows]]
    (CORPUS / "manifest.tsv").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
