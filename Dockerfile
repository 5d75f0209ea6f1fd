FROM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X github.com/chatweir/chatweir/internal/version.release=$VERSION" -o /out/chatweir ./cmd/chatweir \
    && mkdir -p /out/etc/ssl/certs /out/data \
    && cp /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/

# The binary, and the authorities that platforms' certificates are checked against. There is no shell.
FROM scratch
COPY --from=build /out/chatweir /chatweir
COPY --from=build /out/etc /etc
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
# /data is the only folder that it can write to, and the default data_dir, ./data.
ENV PATH=/ TMPDIR=/data
WORKDIR /
VOLUME /data
EXPOSE 8422
HEALTHCHECK --interval=5s --timeout=4s --start-period=2m CMD ["/chatweir", "ready"]
ENTRYPOINT ["/chatweir"]
CMD ["serve"]
