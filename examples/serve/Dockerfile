# Build from the repository's root: docker build -f examples/serve/Dockerfile .
FROM python:3.13-slim

COPY . /src
RUN pip install --no-cache-dir '/src[postgres]' && rm -r /src \
    && useradd --system --uid 10001 paceline && install -d -o paceline /app

# Your own paceline.toml and task modules go here.
WORKDIR /app
COPY examples/serve/paceline.toml examples/serve/greetings.py ./

USER 10001
EXPOSE 8080
HEALTHCHECK --interval=5s CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:8080/readyz')"]
CMD ["paceline", "serve", "--host", "0.0.0.0"]
