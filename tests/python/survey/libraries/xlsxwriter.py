import io
import zipfile

import xlsxwriter


def workbook():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        book.add_worksheet("Orders").write_row(0, 0, ["Zoë", 12.5, "=B1*2"])
    return file


def case_writing():
    return zipfile.ZipFile(workbook()).read("xl/worksheets/sheet1.xml").decode()
