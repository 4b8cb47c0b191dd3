"""The pages and the API as one application."""

import mimetypes
from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from gaitfuse.errors import GaitfuseError
from gaitfuse.gallery.file import NoSuchWalkError
from gaitfuse.web.messages import arguments, for_pages
from gaitfuse.web.routes import jobs, people, recordings, site
from gaitfuse.web.workspace import Workspace

_STATIC = Path(__file__).with_name("static")


class Refusal(BaseModel):
    error: str
    arguments: list[str] = Field([], description="The request's fields that could mend it, such as `chosen`.")


def create_app(workspace: Workspace) -> FastAPI:
    """It checks no token: `Guard` wraps it."""
    app = FastAPI(
        title="gaitfuse",
        summary="Enrol people who agreed, and recognise them by their walk. A match is a lead, never proof.",
        version=version("gaitfuse"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # both would load scripts from the network
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.workspace = workspace
    described_token = Depends(HTTPBearer(auto_error=False))
    for routes in (people, recordings, site, jobs):
        app.include_router(
            routes.router, prefix="/api", dependencies=[described_token], responses={"4XX": {"model": Refusal}}
        )
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise, and modules then fail to load
    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html")

    @app.exception_handler(GaitfuseError)
    async def refuse(_: Request, error: GaitfuseError) -> JSONResponse:
        refusal = Refusal(error=for_pages(str(error), workspace.gallery.path.parent), arguments=arguments(str(error)))
        return JSONResponse(refusal.model_dump(), 404 if isinstance(error, NoSuchWalkError) else 400)

    @app.exception_handler(HTTPException)
    async def refuse_with_status(_: Request, error: HTTPException) -> JSONResponse:
        return JSONResponse(Refusal(error=error.detail).model_dump(), error.status_code, error.headers)

    @app.exception_handler(RequestValidationError)
    async def refuse_invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][1:])) or first["loc"][0]
        return JSONResponse(Refusal(error=f"{place}: {first['msg']}").model_dump(), 422)

    return app
