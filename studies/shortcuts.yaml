# How much of a score is the laugh track, and how much is knowing the speaker.
title: Shortcuts
variants:
  laugh track trimmed: {audio.trim_to_speech: true}
  speakers held out: {split.protocol: grouped}
  both: {audio.trim_to_speech: true, split.protocol: grouped}
