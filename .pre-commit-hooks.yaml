- id: unleak
  name: unleak check
  description: Find likely PyTorch memory leaks in source files, without running them.
  entry: unleak check
  language: python
  types_or: [python, jupyter]
  # One process sees every changed file, so calls between them are followed.
  require_serial: true
