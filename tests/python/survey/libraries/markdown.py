import markdown


def case_extensions():
    text = "# Order\n\n| a | b |\n|---|---|\n| *1* | 2 |\n\n```\ncode\n```\n"
    return markdown.markdown(text, extensions=["tables", "fenced_code", "toc"])
