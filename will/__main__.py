from will.cli.main import main

main(prog_name="will")
