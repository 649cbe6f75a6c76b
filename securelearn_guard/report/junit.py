"""JUnit XML, which most CI services show: a test case for each data set, holding its text report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from securelearn_guard.report import text, wording
from securelearn_guard.report.escape import terminal
from securelearn_guard.report.render import Context
from securelearn_guard.result import FileResult

NAME = "securelearn-guard"
TAGS = {"pass": "system-out", "fail": "failure", "error": "error"}

# All that XML cannot hold and `terminal` lets through.
_NOT_XML = str.maketrans({"\ufffe": r"\ufffe", "\uffff": r"\uffff"})


def render(results: Sequence[FileResult], context: Context) -> str:
    """The results as a JUnit test suite."""
    verdicts = Counter(result.verdict for result in results)
    counts = {"tests": len(results), "failures": verdicts["fail"], "errors": verdicts["error"]}
    totals = {"name": NAME} | {name: str(count) for name, count in counts.items()}
    root = Element("testsuites", totals)
    SubElement(root, "testsuite", totals).extend(_case(result, context) for result in results)
    indent(root)
    document = tostring(root, encoding="unicode").translate(_NOT_XML)
    # With ASCII alone, the report is right in whatever encoding a shell saves it.
    return f'<?xml version="1.0"?>\n{document.encode("ascii", "xmlcharrefreplace").decode()}\n'


def _case(result: FileResult, context: Context) -> Element:
    path = terminal(result.path)
    case = Element("testcase", classname=NAME, name=path, file=path)
    detail = SubElement(case, TAGS[result.verdict])
    detail.text = text.render([result], replace(context, colour=False, texts={}))
    if result.verdict != "pass":
        detail.set("message", terminal(wording.headline(result)))
    return case
