from address import API
from sendgrid import SendGridAPIClient
from sendgrid.helpers.mail import Mail


def case_an_email():
    mail = Mail("shop@example.com", "ada@example.com", "Your order", html_content="<b>Shipped</b>")
    return SendGridAPIClient("SG.dummy", host=API).send(mail).status_code
