import { answer } from "../../../service.js";

export const dynamic = "force-dynamic";

export const GET = async () => Response.json(await answer(process.env.MODEL));
