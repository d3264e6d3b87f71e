FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends \
    python3-fastapi python3-uvicorn python3-ipykernel python3-jupyter-client
COPY service.py /srv/
USER nobody
WORKDIR /tmp
CMD ["python3", "-m", "uvicorn", "--app-dir", "/srv", "--port", "8000", "service:app"]
