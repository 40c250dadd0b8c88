- id: precision-scan
  name: precision-scan
  description: Fails if a tensor file does not fit the chosen formats.
  language: script
  entry: scripts/pre-commit-hook.js scan --quiet
  args: [--formats=fp16, --check]
  files: \.(safetensors|npy|npz|pt|pth|ckpt|onnx|gguf|h5|keras|msgpack)(\.gz)?$
  # One process sees all the files, since the gate compares each gradient with the others. It has threads of its own.
  require_serial: true
