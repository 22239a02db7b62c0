"""Edits the XML inside an Excel workbook, so that everything else in it stays as it was.

The libraries that write workbooks rebuild them, which drops charts and cached formula values.
"""

import io
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from lxml import etree

from .formulas import CellRange, Formula, format_column_letters, parse_column_letters, parse_range

WORKBOOK_PART = "xl/workbook.xml"
RELATIONSHIPS_PART = "xl/_rels/workbook.xml.rels"
CONTENT_TYPES_PART = "[Content_Types].xml"
CALCULATION_CHAIN_PART = "xl/calcChain.xml"
_FORMULA_TAG_PATTERN = re.compile(rb"<(?:\w+:)?f[\s>/]")
_MERGED_RANGE_PATTERN = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([^"']+)""")
_ELEMENTS_AFTER_CALCULATION = (
    "oleSize",
    "customWorkbookViews",
    "pivotCaches",
    "smartTagPr",
    "smartTagTypes",
    "webPublishing",
    "fileRecoveryPr",
    "webPublishObjects",
    "extLst",
)
"""The children of `workbook` that the schema orders after `calcPr`."""


class WorkbookPackage:
    """The parts of an .xlsx archive. Those that are not edited are copied byte for byte."""

    def __init__(self, content: bytes) -> None:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            self._parts = {name: archive.read(name) for name in archive.namelist()}
        self._edited: dict[str, Any] = {}
        relationships = self._parse_part(RELATIONSHIPS_PART)
        targets = {entry.get("Id"): entry.get("Target") for entry in relationships}
        self.sheet_parts = {}
        for sheet in self._parse_part(WORKBOOK_PART).iterfind("{*}sheets/{*}sheet"):
            target = targets.get(sheet.xpath("string(@*[local-name()='id'])"))
            if target:
                path = posixpath.normpath(posixpath.join("/xl", target))
                self.sheet_parts[sheet.get("name")] = path.removeprefix("/")

    def _parse_part(self, name: str) -> Any:
        return etree.fromstring(self._parts[name], etree.XMLParser(resolve_entities=False))

    def list_parts(self, pattern: bytes) -> list[str]:
        """Return the names of the XML parts whose original content matches `pattern`."""
        parts = self._parts.items()
        return [name for name, xml in parts if name.endswith(".xml") and re.search(pattern, xml)]

    def list_table_parts(self, sheet: str) -> list[str]:
        """Return the names of the parts that define the Excel tables on `sheet`."""
        directory, file_name = posixpath.split(self.sheet_parts[sheet])
        name = f"{directory}/_rels/{file_name}.rels"
        relationships = self._parse_part(name) if name in self._parts else ()
        return [
            posixpath.normpath(posixpath.join("/", directory, entry.get("Target"))).lstrip("/")
            for entry in relationships
            if entry.get("Type").endswith("/table")
        ]

    def edit_part(self, name: str) -> Any:
        """Return the root element of the part `name`, whose changes `encode` writes."""
        if name not in self._edited:
            self._edited[name] = self._parse_part(name)
        return self._edited[name]

    def _edit_sheet_data(self, sheet: str) -> Any:
        return self.edit_part(self.sheet_parts[sheet]).find("{*}sheetData")

    def read_formulas(self) -> list[Formula]:
        """Return the formulas of all sheets, with shared formulas expanded."""
        formulas: list[Formula] = []
        for sheet, part in self.sheet_parts.items():
            if _FORMULA_TAG_PATTERN.search(self._parts[part]):
                formulas += _read_sheet_formulas(sheet, self._parse_part(part))
        return formulas

    def read_merged_ranges(self, sheet: str) -> list[CellRange]:
        """Return the merged ranges of `sheet`."""
        references = _MERGED_RANGE_PATTERN.findall(self._parts[self.sheet_parts[sheet]])
        return [parse_range(sheet, reference.decode()) for reference in references]

    def write_numbers(self, sheet: str, numbers: Mapping[int, Mapping[int, str]]) -> None:
        """Replace the content of cells, by row and then by column, keeping their styles."""
        sheet_data = self._edit_sheet_data(sheet)
        namespace = sheet_data.tag.removesuffix("sheetData")
        row_references = {row: str(row + 1) for row in numbers}
        rows = _ensure_children(sheet_data, f"{namespace}row", parse_row_number, row_references)
        for row, row_numbers in numbers.items():
            references = {c: f"{format_column_letters(c)}{row + 1}" for c in row_numbers}
            cells = _ensure_children(rows[row], f"{namespace}c", parse_column_letters, references)
            rows[row].attrib.pop("spans", None)
            for column, number in row_numbers.items():
                cell = cells[column]
                del cell[:]
                for attribute in ("t", "vm", "cm"):  # The old value's type and metadata.
                    cell.attrib.pop(attribute, None)
                etree.SubElement(cell, f"{namespace}v").text = number

    def clear_cached_values(self, ranges: Iterable[CellRange]) -> None:
        """Remove the stored results of the formulas in `ranges`."""
        columns_by_row: dict[str, dict[int, list[slice]]] = defaultdict(lambda: defaultdict(list))
        for sheet, rows, columns in ranges:
            for row in range(rows.start, rows.stop):
                columns_by_row[sheet][row].append(columns)
        for sheet, sheet_columns in columns_by_row.items():
            for row, column, cell in _iterate_cells(self._edit_sheet_data(sheet)):
                if any(span.start <= column < span.stop for span in sheet_columns.get(row, ())):
                    for value in cell.findall("{*}v"):
                        cell.remove(value)
                    cell.attrib.pop("t", None)

    def request_recalculation(self) -> None:
        """Make Excel evaluate all formulas, and rebuild its calculation chain, on loading."""
        workbook = self.edit_part(WORKBOOK_PART)
        settings = workbook.find("{*}calcPr")
        if settings is None:
            settings = etree.SubElement(workbook, workbook.tag.removesuffix("workbook") + "calcPr")
            for tag in _ELEMENTS_AFTER_CALCULATION:
                workbook.extend(workbook.findall("{*}" + tag))
        settings.set("fullCalcOnLoad", "1")
        if self._parts.pop(CALCULATION_CHAIN_PART, None) is not None:
            for index in map(self.edit_part, (RELATIONSHIPS_PART, CONTENT_TYPES_PART)):
                for entry in index.xpath("*[@*[contains(., 'calcChain.xml')]]"):
                    index.remove(entry)

    def encode(self) -> bytes:
        """Return the archive with its edits."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in self._parts.items():
                if name in self._edited:
                    root = self._edited[name]
                    content = etree.tostring(root, xml_declaration=True, encoding="UTF-8")
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        return buffer.getvalue()


def parse_row_number(reference: str) -> int:
    """Return the 0-based index of the row with the 1-based number `reference`."""
    return int(reference) - 1


def enumerate_children(
    parent: Any, tag: str, parse_reference: Callable[[str], int]
) -> Iterator[tuple[int, Any]]:
    """Yield rows or cells with their indices. One without a reference follows its predecessor."""
    index = -1
    for child in parent.iterfind(tag):
        index = parse_reference(child.get("r")) if child.get("r") else index + 1
        yield index, child


def _iterate_cells(sheet_data: Any) -> Iterator[tuple[int, int, Any]]:
    for row, row_element in enumerate_children(sheet_data, "{*}row", parse_row_number):
        for column, cell in enumerate_children(row_element, "{*}c", parse_column_letters):
            yield row, column, cell


def _ensure_children(
    parent: Any, tag: str, parse_reference: Callable[[str], int], references: Mapping[int, str]
) -> dict[int, Any]:
    """Return the children by index, creating those in `references` that the file omits."""
    children = dict(enumerate_children(parent, tag, parse_reference))
    previous = None
    for index in sorted({*children, *references}):
        if index not in children:
            children[index] = parent.makeelement(tag, r=references[index])
            if previous is None:
                parent.insert(0, children[index])
            else:
                previous.addnext(children[index])
        previous = children[index]
    return children


def _read_sheet_formulas(sheet: str, root: Any) -> Iterator[Formula]:
    shared_definitions: dict[str, tuple[str, int, int]] = {}
    for sheet_data in root.iterfind("{*}sheetData"):
        for row, column, cell in _iterate_cells(sheet_data):
            element = cell.find("{*}f")
            if element is None:
                continue
            target = CellRange(sheet, slice(row, row + 1), slice(column, column + 1))
            definition = (element.text or "", row, column)
            if element.get("t") == "shared":
                if element.text:
                    shared_definitions[element.get("si")] = definition
                definition = shared_definitions.get(element.get("si"), definition)
            elif element.get("ref"):  # An array formula or a data table fills a range.
                target = parse_range(sheet, element.get("ref"))
            text, first_row, first_column = definition
            yield Formula(
                target,
                text,
                row_offset=row - first_row,
                column_offset=column - first_column,
                has_cached_value=bool(cell.findtext("{*}v")) or cell.get("t") == "str",
                is_standalone=element.get("t", "normal") == "normal",
            )
