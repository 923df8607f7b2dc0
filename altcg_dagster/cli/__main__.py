from altcg_dagster.cli import main

main(prog_name="altcg")
