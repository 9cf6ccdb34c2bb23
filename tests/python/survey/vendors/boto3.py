import io

import boto3
from address import API
from boto3.s3.transfer import TransferConfig

session = boto3.Session(aws_access_key_id="dummy", aws_secret_access_key="dummy", region_name="eu-west-1")
s3 = session.client("s3", endpoint_url=API)


def case_objects():
    s3.put_object(Bucket="bucket", Key="a b/é.txt", Body=b"content")
    try:
        s3.get_object(Bucket="bucket", Key="absent")
    except s3.exceptions.NoSuchKey as error:
        return s3.get_object(Bucket="bucket", Key="a b/é.txt")["Body"].read().decode(), error.response["Error"]


def case_transfers():
    config, copy = TransferConfig(use_threads=False), io.BytesIO()
    s3.upload_fileobj(io.BytesIO(b"report"), "bucket", "report", Config=config)
    s3.download_fileobj("bucket", "report", copy, Config=config)
    return copy.getvalue().decode()


def case_a_client_that_a_run_makes():
    sqs = session.client("sqs", endpoint_url=f"{API}/sqs/")
    return sqs.send_message(QueueUrl=f"{API}/sqs/", MessageBody="hello")["MessageId"]


def case_a_resource():
    table = session.resource("dynamodb", endpoint_url=f"{API}/dynamodb/").Table("orders")
    return repr(table.get_item(Key={"id": "a"})["Item"])


def refused_transfer_with_threads():
    s3.upload_fileobj(io.BytesIO(b"report"), "bucket", "report")
