# See docs/releasing.md.
FROM node:26-trixie-slim AS node

FROM rust:1.100-trixie AS build
RUN apt-get update && apt-get install -y --no-install-recommends clang llvm \
    && rustup target add wasm32-unknown-unknown
COPY --from=node /usr/local /usr/local
WORKDIR /src
COPY . .
RUN ONEMCP_GZIP_LEVEL=1 scripts/release \
    && mkdir /opt/1mcp && tar -xzf dist/1mcp-*.tar.gz --strip-components=1 -C /opt/1mcp

# 1mcp needs no Node, but most stdio servers start through npx.
FROM node
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -m 700 -o node -g node /data
COPY --from=build /opt/1mcp /opt/1mcp
ENV PATH=/opt/1mcp:$PATH ONEMCP_HOME=/data
USER node
WORKDIR /app
VOLUME /data
EXPOSE 7888
# tini reaps what servers' processes leave behind.
ENTRYPOINT ["tini", "--", "1mcp"]
CMD ["serve", "--bind", "0.0.0.0"]
