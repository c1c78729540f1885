from tsgraft.commands.cli import main

main()
