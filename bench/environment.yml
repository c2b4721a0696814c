# The peers that scripts/compare times.
name: xgrad-peers
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch-cpu
  - jaxlib=*=cpu*
  - jax
  - arviz
  - onnx
  - onnxruntime
