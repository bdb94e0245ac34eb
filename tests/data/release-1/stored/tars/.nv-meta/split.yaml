{
  "split_parts": {
    "train": [
      "train-00000-of-00001.tar"
    ],
    "val": [],
    "test": []
  },
  "exclude": []
}