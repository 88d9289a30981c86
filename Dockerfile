FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/measurefit && /opt/measurefit/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
RUN useradd --create-home --uid 10001 measurefit \
    && install --directory --owner measurefit /data /storage /var/cache/measurefit
COPY --from=build /opt/measurefit /opt/measurefit
ENV PATH=/opt/measurefit/bin:$PATH MEASUREFIT_DATA_DIR=/data NUMBA_CACHE_DIR=/var/cache/measurefit
USER measurefit
# Compiles the solvers. A container on another kind of processor compiles them again as it starts.
RUN python -c "from measurefit.training.warm_up import warm_up; warm_up()"
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["measurefit"]
CMD ["serve", "--host", "0.0.0.0"]
