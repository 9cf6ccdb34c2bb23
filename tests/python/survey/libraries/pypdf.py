import io

from pypdf import PdfReader, PdfWriter


def case_documents():
    writer, file = PdfWriter(), io.BytesIO()
    writer.add_blank_page(200, 100).rotate(90)
    writer.add_attachment("invoice.xml", b"<total>12</total>")
    writer.write(file)
    reader = PdfReader(file)
    return [page.rotation for page in reader.pages], reader.attachments["invoice.xml"][0].decode()
