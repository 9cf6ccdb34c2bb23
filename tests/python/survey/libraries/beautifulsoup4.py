from bs4 import BeautifulSoup


def case_pages():
    page = BeautifulSoup(b"<ul><li class=a>Caf&eacute;<li><a href='/b'>B</a></ul>", "html.parser")
    page.a["rel"] = "nofollow"
    return [link["href"] for link in page.select("li > a[href^='/']")], page.get_text("|"), str(page)
