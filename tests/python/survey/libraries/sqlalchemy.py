from sqlalchemy import create_engine, func, select
from sqlalchemy.dialects import postgresql
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    customer: Mapped[str]
    total: Mapped[int]


TOTALS = select(Order.customer, func.sum(Order.total)).where(Order.total > 1).group_by(Order.customer)


def case_sql_for_postgres():
    return str(TOTALS.compile(dialect=postgresql.dialect()))


def case_sqlite_in_memory():
    engine = create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with Session(engine) as session:
        session.add_all(Order(customer=name, total=total) for name, total in [("a", 2), ("a", 3), ("b", 1)])
        return [list(row) for row in session.execute(TOTALS)]
