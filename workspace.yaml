# Loads the project at DQ_PROJECT or, with none, the orders example in data/demo.
load_from:
  - python_module:
      module_name: dq_assets.definitions
      working_directory: .
