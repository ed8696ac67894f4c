title: How the head and the mouth of the main person move, in place of how people look
params:
  vision: {encoder: motion, max_people: 1}
