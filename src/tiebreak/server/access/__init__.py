"""Workspaces, people, keys and roles, signing in, and the audit log."""

from tiebreak.server.access.audit import record_audit
from tiebreak.server.access.callers import (
    PUBLIC,
    SESSION_COOKIE,
    Editor,
    EditorPage,
    FeedbackWriter,
    Identified,
    IdentifiedPage,
    Owner,
    OwnerPage,
    Page,
    PromptPuller,
    Reader,
    ReaderPage,
    Reviewer,
    ReviewerPage,
    TraceWriter,
    identify_caller,
    refuse_other_sites,
)
from tiebreak.server.access.credentials import find_credential, replace_local_key, revoke_credentials
from tiebreak.server.access.events import ACCESS_CHANGED, BLINDING_CHANGED, FIND_BLINDING, Blinding, RoleChanging
from tiebreak.server.access.feature import FEATURE
from tiebreak.server.access.host_check import HostCheck
from tiebreak.server.access.members import list_members, lock_members, restrict_to_members
from tiebreak.server.access.roles import PERMISSIONS, Permission, Principal, Role
from tiebreak.server.access.schemas import Member
from tiebreak.server.access.sign_in.sessions import create_sign_in_link, start_session
from tiebreak.server.access.sign_in.single_sign_on import single_sign_on_from_environment
from tiebreak.server.access.tables import members_table, users_table
from tiebreak.server.access.visibility.blinding import current_blinding
from tiebreak.server.access.visibility.copies import copies_of_sources, forget_copy, note_copy, sources_of_copy
from tiebreak.server.access.visibility.restrictions import (
    RestrictedKind,
    Visibility,
    all_restricted_ids,
    current_visibility,
    dataset_refusal,
    hidden_ids,
    list_restrictions,
    may_change_prompt,
    prompt_owners,
    require_prompt_owner,
    require_readable_prompt,
    restriction_refusal,
    restrictions_lifted,
    where_visible,
)
from tiebreak.server.access.workspaces import ensure_owner, issue_first_key

__all__ = [
    "ACCESS_CHANGED",
    "BLINDING_CHANGED",
    "FEATURE",
    "FIND_BLINDING",
    "PERMISSIONS",
    "PUBLIC",
    "SESSION_COOKIE",
    "Blinding",
    "Editor",
    "EditorPage",
    "FeedbackWriter",
    "HostCheck",
    "Identified",
    "IdentifiedPage",
    "Member",
    "Owner",
    "OwnerPage",
    "Page",
    "Permission",
    "Principal",
    "PromptPuller",
    "Reader",
    "ReaderPage",
    "RestrictedKind",
    "Reviewer",
    "ReviewerPage",
    "Role",
    "RoleChanging",
    "TraceWriter",
    "Visibility",
    "all_restricted_ids",
    "copies_of_sources",
    "create_sign_in_link",
    "current_blinding",
    "current_visibility",
    "dataset_refusal",
    "ensure_owner",
    "find_credential",
    "forget_copy",
    "hidden_ids",
    "identify_caller",
    "issue_first_key",
    "list_members",
    "list_restrictions",
    "lock_members",
    "may_change_prompt",
    "members_table",
    "note_copy",
    "prompt_owners",
    "record_audit",
    "refuse_other_sites",
    "replace_local_key",
    "require_prompt_owner",
    "require_readable_prompt",
    "restrict_to_members",
    "restriction_refusal",
    "restrictions_lifted",
    "revoke_credentials",
    "single_sign_on_from_environment",
    "sources_of_copy",
    "start_session",
    "users_table",
    "where_visible",
]
