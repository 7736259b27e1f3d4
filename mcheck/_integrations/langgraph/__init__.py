"""The parts of `mcheck.langgraph`. Importing any of them imports LangGraph."""
