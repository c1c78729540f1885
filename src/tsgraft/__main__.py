from tsgraft.cli import main

main()
