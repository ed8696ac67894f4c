"""From a long video and its subtitles to lines with spans and context."""
