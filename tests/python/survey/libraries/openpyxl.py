import io

import openpyxl

from .xlsxwriter import workbook


def case_reading():
    return list(openpyxl.load_workbook(workbook())["Orders"].values)


def refused_saving():
    openpyxl.Workbook().save(io.BytesIO())
