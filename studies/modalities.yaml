title: Modalities alone and in pairs
variants:
  text: {data.modalities: [text]}
  audio: {data.modalities: [audio]}
  video: {data.modalities: [video]}
  text and audio: {data.modalities: [text, audio]}
  text and video: {data.modalities: [text, video]}
  audio and video: {data.modalities: [audio, video]}
