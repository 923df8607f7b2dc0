load_from:
  - python_module:
      module_name: altcg_dagster.definitions
      location_name: altcg
