NAME = "post"
