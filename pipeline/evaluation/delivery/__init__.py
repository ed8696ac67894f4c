"""What the voice and the face add to the words, apart from telling who speaks. docs/delivery.md has the method."""
