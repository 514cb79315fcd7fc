"""`python -m surgtool_detector` is `surgtool`, straight from the source tree."""

from surgtool_detector.cli.main import main

if __name__ == '__main__':
    main()
