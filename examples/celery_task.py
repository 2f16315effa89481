"""A Celery task whose answer survives its worker: the retry goes on in the same messages.

pip install ./client celery redis packaging openai
celery -A celery_task worker
celery -A celery_task call answer --args '["telegram:1001", "What is a lease?"]'
"""

import os

from celery import Celery
from openai import OpenAI

from lastword_client import Client

app = Celery(broker=os.environ.get("BROKER_URL", "redis://127.0.0.1:6379/1"))
# With these, Celery runs a task again under the same id if its process dies. If the whole worker
# dies, that takes the visibility timeout, which must be
# longer than a task and shorter than `limits.resume_seconds`.
app.conf.update(task_acks_late=True, task_reject_on_worker_lost=True)
app.conf.broker_transport_options = {"visibility_timeout": 120}
lastword = Client(os.environ.get("SERVER_URL", "http://127.0.0.1:8080"))


@app.task(name="answer", bind=True, autoretry_for=(Exception,), retry_backoff=True)
def answer(task, chat, question):
    stream = OpenAI().chat.completions.create(
        model=os.environ["MODEL"], messages=[{"role": "user", "content": question}], stream=True
    )
    return lastword.deliver(chat, stream, key=task.request.id, resume=True).id
