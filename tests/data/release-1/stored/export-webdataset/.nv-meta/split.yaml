{
  "split_parts": {
    "train": [
      "train-00000-of-00001.tar"
    ],
    "val": [
      "validation-00000-of-00001.tar"
    ],
    "test": [
      "test-00000-of-00001.tar"
    ]
  },
  "exclude": []
}