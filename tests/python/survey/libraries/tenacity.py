from tenacity import retry, stop_after_attempt, wait_exponential

with_retries = retry(stop=stop_after_attempt(4), wait=wait_exponential(0.001))


def flaky(calls):
    calls.append(len(calls))
    if len(calls) < 3:
        raise ConnectionError
    return calls


async def case_retries():
    async def flaky_later(calls):
        return flaky(calls)

    return with_retries(flaky)([]), await with_retries(flaky_later)([])
